"""Many environments as one: in this process, across cores, or across machines."""

from envkit._seeds import member_seed
from envkit.batch.base import BatchEnvironment
from envkit.batch.faults import MemberError, WorkerError
from envkit.batch.from_engine import from_jax
from envkit.batch.making import make
from envkit.batch.vectors.source import from_gymnasium

__all__ = [
    "BatchEnvironment",
    "MemberError",
    "WorkerError",
    "from_gymnasium",
    "from_jax",
    "make",
    "member_seed",
]
