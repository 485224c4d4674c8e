"""The fixed and learned feature maps that forests read, and the sampling of their values."""
