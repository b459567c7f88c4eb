"""A report on calls: a page for a browser, or CSV for a spreadsheet."""
