mod config;
mod report;
mod status;
