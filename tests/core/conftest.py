from support.installed import site  # noqa: F401
