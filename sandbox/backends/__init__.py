"""View -> bwrap, landlock or seatbelt. Each backend declares its guarantees."""
