//! The last stage: one small writer for each format. Names and messages are the user's text, and
//! stay text in all.

mod figures;
mod format;
mod github;
mod junit;
mod last_line;
mod markdown;
mod meters;
mod terminal;
mod text;

pub use format::{Format, Report};
pub use github::annotation;
pub use terminal::table;
pub use text::printable;
