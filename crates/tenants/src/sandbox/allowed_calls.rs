//! Every system call that a tenant may make, and what for.
//!
//! Absent on purpose: exec and fork; signals to others, tracing and pidfds; mounts and namespaces;
//! `open_by_handle_at`; `sync`, which would flush the neighbours' disks; System V IPC, keyrings, BPF,
//! perf, userfaultfd and io_uring; and `clone3`, whose flags a filter cannot see.

#![allow(clippy::cast_possible_truncation, reason = "ioctl requests have 32 bits in any type")]

use libc::*;

use super::seccomp::Arg::{self, Masked, OneOf, ThisProcess};

/// With any arguments.
pub(super) const FREELY: &[&[c_long]] = &[
    // The allocator, and threads' stacks.
    &[SYS_brk, SYS_munmap, SYS_mremap],
    // Starting a thread, waiting, and ending.
    &[SYS_set_robust_list, SYS_rseq, SYS_sched_getaffinity, SYS_sched_yield, SYS_gettid],
    &[SYS_nanosleep, SYS_clock_nanosleep, SYS_restart_syscall, SYS_exit, SYS_exit_group],
    // A virtual machine's warden learns how its helpers ended. A server has no child.
    &[SYS_waitid],
    // Signals from the node, and those by which the kernel recalls a lease.
    &[SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_sigaltstack, SYS_signalfd4],
    // The clocks, where the vDSO cannot read them, and randomness.
    &[SYS_clock_gettime, SYS_gettimeofday, SYS_getrandom],
    // What the C library and Kerberos ask about the process and the machine.
    &[SYS_getpid, SYS_uname, SYS_sysinfo],
    // Acting as a caller. The user namespace limits these to the tenant's ids.
    &[SYS_getuid, SYS_geteuid, SYS_getgid, SYS_getegid, SYS_getgroups, SYS_capget],
    &[SYS_setfsuid, SYS_setfsgid, SYS_setgroups, SYS_capset, SYS_umask],
    // Finding files, and looking at them.
    &[SYS_openat, SYS_openat2, SYS_close, SYS_getdents64, SYS_readlinkat, SYS_name_to_handle_at],
    &[SYS_statx, SYS_fstat, SYS_newfstatat, SYS_statfs, SYS_fstatfs, SYS_faccessat, SYS_faccessat2],
    // Their contents.
    &[SYS_read, SYS_pread64, SYS_preadv2, SYS_write, SYS_writev, SYS_pwrite64, SYS_lseek],
    &[SYS_ftruncate, SYS_fallocate, SYS_copy_file_range, SYS_fsync, SYS_fdatasync, SYS_syncfs],
    // Their names.
    &[SYS_mkdirat, SYS_mknodat, SYS_symlinkat, SYS_linkat, SYS_unlinkat, SYS_renameat2],
    // Their attributes and ACLs.
    &[SYS_fchmodat, SYS_fchownat, SYS_utimensat],
    &[SYS_getxattr, SYS_listxattr, SYS_setxattr, SYS_removexattr],
    // Holding the state folder.
    &[SYS_flock],
    // Keeping caches and delegations true.
    &[SYS_inotify_init1, SYS_inotify_add_watch, SYS_inotify_rm_watch],
    // Long reads, from the page cache to the socket.
    &[SYS_pipe2, SYS_splice],
    // Waiting for sockets.
    &[SYS_epoll_create1, SYS_epoll_ctl, SYS_epoll_pwait, SYS_epoll_pwait2, SYS_eventfd2, SYS_ppoll],
    // Serving clients, calling them back, and asking directories. The resolver sends in batches.
    &[SYS_bind, SYS_listen, SYS_accept4, SYS_connect, SYS_shutdown],
    &[SYS_getsockname, SYS_getpeername],
    &[SYS_sendto, SYS_sendmsg, SYS_sendmmsg, SYS_recvfrom, SYS_recvmsg],
    // Older forms of calls above, where there are any.
    #[cfg(target_arch = "x86_64")]
    &[SYS_open, SYS_readlink, SYS_mkdir, SYS_unlink, SYS_rename, SYS_chmod, SYS_stat, SYS_lstat],
    #[cfg(target_arch = "x86_64")]
    &[SYS_access, SYS_poll, SYS_epoll_wait, SYS_time],
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    &[RENAMEAT],
];

/// Only with arguments that pass all the tests of one line.
pub(super) const BY_ARGUMENT: &[(c_long, &[Arg])] = &[
    // No new code, from a file or from memory.
    (SYS_mmap, &[Masked(2, PROT_EXEC, &[0])]),
    (SYS_mprotect, &[Masked(2, PROT_EXEC, &[0])]),
    // Giving memory back, and AWS-LC's way to notice a fork.
    (SYS_madvise, &[OneOf(2, &[MADV_DONTNEED, MADV_WIPEONFORK])]),
    // Threads, but no process and no namespace.
    (SYS_clone, &[Masked(0, CLONE_THREAD | NAMESPACES, &[CLONE_THREAD])]),
    // Plain waiting and waking, without priority inheritance or requeueing.
    (SYS_futex, &[Masked(1, FUTEX_CMD_MASK, &[FUTEX_WAIT_BITSET, FUTEX_WAKE, FUTEX_WAIT])]),
    (SYS_prctl, &[OneOf(0, &[PR_SET_NAME])]),
    // `abort`.
    (SYS_tgkill, &[ThisProcess(0)]),
    // Its own limits: it raises that on open files, and reads that on stacks.
    (SYS_prlimit64, &[OneOf(0, &[0])]),
    // Descriptors' flags, and the size of a pipe for splicing.
    (SYS_fcntl, &[OneOf(1, &[F_GETFD, F_SETFD, F_GETFL, F_SETFL, F_DUPFD_CLOEXEC, F_SETPIPE_SZ])]),
    // Clients' locks, and Kerberos's on its keytab and its replay cache.
    (SYS_fcntl, &[OneOf(1, &[F_OFD_GETLK, F_OFD_SETLK, F_OFD_SETLKW])]),
    // Leases, which back delegations. A write lease would hold up the node's reading.
    (SYS_fcntl, &[OneOf(1, &[F_SETLEASE]), OneOf(2, &[F_RDLCK])]),
    (SYS_fcntl, &[OneOf(1, &[F_GETLEASE, F_SETSIG, F_SETOWN_EX])]),
    // Bytes waiting, non-blocking sockets, and CLONE. No request reaches a file system's own code.
    (SYS_ioctl, &[OneOf(1, &[FIONREAD as c_int, FIONBIO as c_int, FICLONERANGE as c_int])]),
    // TCP and UDP, and the control sockets. No netlink, raw or packet socket, nor any other protocol.
    (SYS_socket, &[INTERNET, Masked(1, SOCKET_KIND, &[SOCK_STREAM]), OneOf(2, &[0, IPPROTO_TCP])]),
    (SYS_socket, &[INTERNET, Masked(1, SOCKET_KIND, &[SOCK_DGRAM]), OneOf(2, &[0, IPPROTO_UDP])]),
    (SYS_socket, &[OneOf(0, &[AF_UNIX]), Masked(1, SOCKET_KIND, &[SOCK_STREAM])]),
    // Passing a signal to the main thread.
    (SYS_socketpair, &[OneOf(0, &[AF_UNIX]), Masked(1, SOCKET_KIND, &[SOCK_STREAM])]),
    // No filter program, firewall table, multicast group or upper-layer protocol.
    (SYS_setsockopt, &[OneOf(1, &[SOL_SOCKET]), OneOf(2, &[SO_REUSEADDR, SO_KEEPALIVE])]),
    (SYS_setsockopt, &[OneOf(1, &[SOL_SOCKET]), OneOf(2, &[SO_RCVBUF, SO_SNDBUF])]),
    (SYS_setsockopt, &[OneOf(1, &[SOL_SOCKET]), OneOf(2, &[SO_RCVTIMEO, SO_SNDTIMEO])]),
    (SYS_setsockopt, &[OneOf(1, &[SOL_TCP]), OneOf(2, &[TCP_NODELAY, TCP_KEEPIDLE])]),
    (SYS_setsockopt, &[OneOf(1, &[SOL_TCP]), OneOf(2, &[TCP_KEEPINTVL, TCP_KEEPCNT])]),
    // The address that a datagram came to, and the resolver's wish to hear of errors.
    (SYS_setsockopt, &[OneOf(1, &[SOL_IP]), OneOf(2, &[IP_PKTINFO, IP_RECVERR])]),
    (SYS_setsockopt, &[OneOf(1, &[SOL_IPV6]), OneOf(2, &[IPV6_RECVPKTINFO, IPV6_RECVERR])]),
    (SYS_setsockopt, &[OneOf(1, &[SOL_IPV6]), OneOf(2, &[IPV6_V6ONLY])]),
    // How a `connect` ended.
    (SYS_getsockopt, &[OneOf(1, &[SOL_SOCKET]), OneOf(2, &[SO_ERROR])]),
];

/// For a tenant that has been given a plug-in: code from a file, not writable. Only its read-only
/// folder of given files is mounted so as to allow that.
pub(super) const TO_LOAD_CODE: (c_long, &[Arg]) =
    (SYS_mmap, &[Masked(2, PROT_WRITE, &[0]), Masked(3, MAP_ANONYMOUS, &[0])]);

const INTERNET: Arg = OneOf(0, &[AF_INET, AF_INET6]);
const SOCKET_KIND: c_int = !(SOCK_CLOEXEC | SOCK_NONBLOCK);
const NAMESPACES: c_int = CLONE_NEWNS
    | CLONE_NEWCGROUP
    | CLONE_NEWUTS
    | CLONE_NEWIPC
    | CLONE_NEWUSER
    | CLONE_NEWPID
    | CLONE_NEWNET;

// The libc crate lacks these on some targets.
const F_SETSIG: c_int = 10;
const F_SETOWN_EX: c_int = 15;
#[cfg(target_arch = "x86_64")]
const RENAMEAT: c_long = SYS_renameat;
#[cfg(target_arch = "aarch64")]
const RENAMEAT: c_long = 38;
