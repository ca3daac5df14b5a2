//! The real binary, tested over the wire with a client that shares none of its code. Needs root.

#![cfg(test)]

mod bad_input;
mod bench;
mod clients;
mod cloaking;
mod commands;
mod confinement;
mod durability;
mod encryption;
mod faults;
mod files;
mod formats;
mod freshness;
mod fuse;
mod grant_endpoint;
mod grants;
mod gss;
mod handles;
mod layers;
mod ldap;
mod limits;
mod listing;
mod long_reads;
mod machines;
mod mapping;
mod monitoring;
mod names;
mod nfs4_files;
mod nfs4_state;
mod nfs_acl;
mod nlm;
mod noninterference;
mod packaging;
mod permissions;
mod plugins;
mod proxy;
mod rates;
mod replies;
mod searching;
mod security;
mod serving;
mod snapshots;
mod submounts;
mod tenants;
mod tls;
mod udp;
mod version_2;
mod versions;

mod outputs;
mod samples;
mod site;
mod smb;
mod strace;
