//! Exports files, from text to entries and messages.

mod clients;
mod command_line;
mod exportfs;
mod mapping;
mod mistakes;
mod nesting;
mod shares;
mod site;
mod size;
mod syntax;
