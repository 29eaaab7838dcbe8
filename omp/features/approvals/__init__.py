"""Which calls pass, which ask the user and which are refused."""
