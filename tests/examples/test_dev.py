"""The sample data and the demo's proof."""

import pytest

from dev import demo, seed


def test_seeding_again_changes_nothing(world):
    seed.main()
    world.write("s3://lake/prices/prices.csv", b"edited")
    world.put_item("Prices", sku={"S": "a"})

    seed.main()

    assert (world.read("s3://lake/prices/prices.csv"), world.items("Prices")) == (b"edited", [{"sku": "a"}])


def test_seeding_needs_an_endpoint(world, monkeypatch):
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", world.emulator.endpoint_url)  # where a broken guard would write
    monkeypatch.setenv("AWS_ENDPOINT_URL_DYNAMODB", world.emulator.endpoint_url)
    monkeypatch.setenv("AWS_ENDPOINT_URL_SNS", world.emulator.endpoint_url)

    with pytest.raises(SystemExit, match="AWS_ENDPOINT_URL"):
        seed.main()


def test_the_demo_counts_missing_surplus_and_changed_items(world):
    world.emulator.create_table("Products", "sku:S")
    rows = seed.products(5)
    world.load(rows[:4], table="Products")

    assert demo.differences(world.dynamodb, rows[:4]) == 0
    assert demo.differences(world.dynamodb, [{**rows[1], "price": 0}, *rows[2:]]) == 3
