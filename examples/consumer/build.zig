const std = @import("std");

const libraries = .{ "cuda", "cudart", "nvrtc", "cublas", "cublasLt", "curand", "cudnn", "cusolver", "cusparse", "cufft", "cupti", "cufile", "nvToolsExt" };
const folders = .{ "lib", "lib64", "lib64/stubs", "targets/x86_64-linux/lib", "targets/x86_64-linux/lib/stubs" };

pub fn build(b: *std.Build) void {
    const prefix = b.option([]const u8, "cuda-path", "The prefix that has CUDA and cuDNN") orelse "/usr/local/cuda";
    // With a named glibc, zig brings its own and does not go looking in the C compiler's sysroot.
    const linux = std.Target.Query.parse(.{ .arch_os_abi = "x86_64-linux-gnu.2.28" }) catch unreachable;
    const module = b.createModule(.{ .target = b.resolveTargetQuery(linux), .optimize = .ReleaseSmall, .link_libc = true });
    module.addCSourceFile(.{ .file = b.path("versions.c") });
    module.addIncludePath(.{ .cwd_relative = b.pathJoin(&.{ prefix, "include" }) });
    module.addRPath(.{ .cwd_relative = b.pathJoin(&.{ prefix, "lib" }) });
    inline for (folders) |folder| module.addLibraryPath(.{ .cwd_relative = b.pathJoin(&.{ prefix, folder }) });
    inline for (libraries) |name| module.linkSystemLibrary(name, .{ .use_pkg_config = .no });
    b.installArtifact(b.addExecutable(.{ .name = "versions", .root_module = module }));
}
