"""Git in the sandbox. Commands work on a copy of `.git`, and omp carries over what does no harm."""
