"""S3, stored in moto."""
