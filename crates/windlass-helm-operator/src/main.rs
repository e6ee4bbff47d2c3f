//! Runs Helm charts as Kubernetes operators. The library of the same name has it all.

fn main() -> std::process::ExitCode {
    windlass_helm_operator::main()
}
