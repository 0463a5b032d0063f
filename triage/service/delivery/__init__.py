"""Telling others: notifications, webhooks, and write-back to the products that alerts came from."""
