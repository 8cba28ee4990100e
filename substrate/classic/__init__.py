"""The research presets: small pools of fixed templates, as the benchmark compares them."""
