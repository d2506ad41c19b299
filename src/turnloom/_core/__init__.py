"""What every layer uses: the tables' schemas, `Recipe`, draws, ragged arrays, counts, options and kernels."""
