"""Models and analyses as HS3 (HEP Statistics Serialization Standard) JSON."""

from femtobarn.stats.hs3.reader import read_hs3, read_hs3_workspace
from femtobarn.stats.hs3.writer import write_hs3

__all__ = ["read_hs3", "read_hs3_workspace", "write_hs3"]
