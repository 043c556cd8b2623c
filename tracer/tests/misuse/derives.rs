use vxtrace_tracer::{Handle, Traceable};

#[derive(Handle)]
struct Untagged {
    width: u32,
}

#[derive(Traceable)]
enum Shape {
    Circle(u32),
}

#[derive(Traceable)]
struct Point(u32, u32);

#[derive(Traceable)]
#[traced(new(width, colour))]
struct Stroke {
    width: u32,
}

#[derive(Traceable)]
struct Pair<T> {
    first: T,
}

fn main() {}
