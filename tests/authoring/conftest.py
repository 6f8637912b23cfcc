from support.installed import gekernel, site  # noqa: F401
