//! Settings of the C library's allocator.

/// Has all threads share two heaps. glibc would give them up to eight for each processor, and a
/// cache that many threads fill leaves each of those as large as it has ever been.
pub fn share_between_threads() {
    #[cfg(target_env = "gnu")]
    // SAFETY: mallopt takes no pointers, and locks what it changes.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 2);
    }
}
