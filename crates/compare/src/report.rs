//! Turning measurements into text and pictures.

pub(crate) mod chart;
pub(crate) mod numbers;
pub(crate) mod page;
pub(crate) mod table;
