"""The types of worker pool."""

from hepmill.config.site import PoolConfig, Site
from hepmill.execution.pools.base import WorkerPool
from hepmill.execution.pools.htex import HtexPool
from hepmill.execution.pools.staged import StagedPool

# A pool gets the first type that supports its configuration.
POOL_TYPES: list[type[WorkerPool]] = [HtexPool, StagedPool]


def create_pool(
    name: str, config: PoolConfig, site: Site, address: str, job_name: str
) -> WorkerPool:
    """Return `site`'s unstarted pool `name`, whose jobs are `job_name` and connect to `address`."""
    pool_type = next(pool_type for pool_type in POOL_TYPES if pool_type.supports_config(config))
    return pool_type(name, config, site, address, job_name)
