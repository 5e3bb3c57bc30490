"""What every layer uses: errors, limits, options, text, .npz files and atomic output."""
