//! `vxtrace compare` and `vxtrace reduce`: on a device with faults put in, and on the simulator.

mod command;
mod faulty;
mod model;
mod network;
mod page;
mod recorded;
mod reduction;
mod simulator;
mod verdict;
