"""Tests of smooth terms: their null models, and the wild bootstrap that judges them."""
