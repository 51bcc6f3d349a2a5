"""From loop IR to a linked image: LLVM IR text, llvmlite, and a small linker."""
