"""Cost formulas. They import no xarray, files or plots."""
