"""From formula text and a table to terms and arrays. Only this folder reads formulas."""
