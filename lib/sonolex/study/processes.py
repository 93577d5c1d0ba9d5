"""The settings of the processes that a study starts."""

# glibc would hand each freed activation back to the kernel and fault it in
# again, which can double a network's time.
KEEP_FREED_MEMORY = {"MALLOC_TRIM_THRESHOLD_": str(256 * 2**20), "MALLOC_MMAP_THRESHOLD_": str(64 * 2**20)}
