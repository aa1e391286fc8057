"""rocAL's classification API on this package's Loader. docs/migration.md lists the differences."""
