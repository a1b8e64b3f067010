mod model;
mod processes;
mod queue;
mod settings;
