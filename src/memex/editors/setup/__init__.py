"""Setting Memex up in editors, and checking that set-up."""
