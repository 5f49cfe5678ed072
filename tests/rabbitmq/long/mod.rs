//! Runs of several minutes, each on nodes of its own. Some measure this process, so run them one at
//! a time.

mod cluster;
