from dynamodb_bulk.cli import main

main()
