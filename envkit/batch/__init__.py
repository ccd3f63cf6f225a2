"""Many environments as one: in this process, across cores, or across machines."""

from envkit.batch.base import BatchEnvironment
from envkit.batch.faults import MemberError, WorkerError
from envkit.batch.from_vector import from_gymnasium
from envkit.batch.making import make
from envkit.batch.seeds import member_seed

__all__ = [
    "BatchEnvironment",
    "MemberError",
    "WorkerError",
    "from_gymnasium",
    "make",
    "member_seed",
]
