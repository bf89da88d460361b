"""A load's report: one HTML page that needs nothing but itself."""

from html import escape

from dynamodb_bulk.core.load.receipt import Receipt
from dynamodb_bulk.core.load.state import State
from dynamodb_bulk.core.reporting.text import render


def render_page(receipt: Receipt, state: State) -> str:
    return f"<!doctype html><pre>{escape(render(receipt))}</pre>"
