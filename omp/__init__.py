"""omp: a terminal coding agent with long-term memory."""

from omp.base.version import VERSION

__version__ = VERSION
