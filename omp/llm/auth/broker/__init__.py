"""A team's keys and rate-limit blocks on one host, in the protocol of oh-my-pi's credential broker."""
