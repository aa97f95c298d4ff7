"""Files on disks and in object stores: paths, whole writes, locks, arrays and the run folder."""
