//! The table of limits, and tests for those of its rows that belong nowhere else.

mod commands;
mod nfs;
mod table;
