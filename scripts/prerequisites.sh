# shellcheck shell=bash
# Installs what building and testing need on Debian, if it is missing. Sourced
# by scripts/test and .ci/run, from the top of the repository.

build_packages=(ca-certificates gcc libc6-dev)
guest_packages=(cifs-utils iproute2 keyutils kmod qemu-system-x86 xz-utils zstd)
test_packages=(
    acl attr curl e2fsprogs fuse3 git gocryptfs libnfs-utils netbase nfs4-acl-tools nftables openssh-client procps python3
    samba-testsuite smbclient sqlite3 strace xfsprogs
)
# The tests run programs from these, in private networks, and want no service.
daemon_packages=(
    etcd-server krb5-admin-server krb5-kdc nfs-common nfs-ganesha nfs-ganesha-vfs nfs-kernel-server rpcbind slapd winbind
)

fail() {
    echo "$0: $*" >&2
    exit 1
}

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

print_missing() {
    local package
    for package; do
        [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            echo "$package"
    done
}

# Debian starts a daemon as it installs it, unless the two commands that do so
# are hidden behind ones that do nothing.
install_packages() {
    local missing stand_ins status=0
    mapfile -t missing < <(print_missing "$@")
    ((${#missing[@]} > 0)) || return 0
    echo "Installing ${missing[*]}" >&2
    as_root apt-get -qq update
    stand_ins=$(mktemp -d)
    ln -s /bin/true "$stand_ins/invoke-rc.d"
    ln -s /bin/true "$stand_ins/deb-systemd-invoke"
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get -qq install --no-install-recommends --no-remove \
        -o "DPkg::Path=$stand_ins:/usr/sbin:/usr/bin:/sbin:/bin" "${missing[@]}" >&2 || status=$?
    rm -r "$stand_ins"
    return "$status"
}

# Keeps a package's daemons from starting at the next boot. The second argument
# names its init script, if the package's name does not.
disable_daemons() {
    local units
    [[ ! -e /etc/init.d/${2:-$1} ]] || as_root update-rc.d "${2:-$1}" disable
    command -v systemctl >/dev/null || return 0
    mapfile -t units < <(dpkg --listfiles "$1" | sed -n '/\.d\(\/\|$\)/d; s|.*/systemd/system/||p')
    ((${#units[@]} == 0)) || as_root systemctl --quiet disable "${units[@]}"
}

install_system_packages() {
    local new_daemons package
    command -v apt-get >/dev/null || fail "the tests need Debian 12 or later"
    [[ $(uname -m) == x86_64 ]] || fail "the test guest runs this machine's programs, so it needs x86-64"
    ((EUID == 0)) || command -v sudo >/dev/null || fail "the tests need root: install sudo, or run this as root"
    mapfile -t new_daemons < <(print_missing "${daemon_packages[@]}")
    install_packages "${build_packages[@]}" "${guest_packages[@]}" "${test_packages[@]}" "${daemon_packages[@]}"
    for package in "${new_daemons[@]}"; do disable_daemons "$package"; done
    # Up to Debian 12 it comes with qemu.
    [[ -x /usr/lib/qemu/virtiofsd ]] || install_packages virtiofsd
    if [[ $(print_missing nginx) ]]; then
        install_packages nginx
        disable_daemons nginx-common nginx
    fi
}

have_rust() {
    local version
    read -r _ version _ < <(cargo --version 2>/dev/null) && dpkg --compare-versions "$version" ge "$1"
}

# Takes the Rust that is there if it is new enough, else one from rustup, else Debian's.
select_rust() {
    local oldest
    oldest=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
    PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin
    if have_rust "$oldest"; then return; fi
    if command -v rustup >/dev/null; then
        rustup toolchain install "$oldest" --profile minimal --component clippy,rustfmt --no-self-update
        export RUSTUP_TOOLCHAIN=$oldest
    else
        install_packages cargo-web rust-web-clippy rustfmt-web || true
    fi
    have_rust "$oldest" || fail "this needs Rust $oldest or later: get it from https://rustup.rs"
}
