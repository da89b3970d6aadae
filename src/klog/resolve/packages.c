#include "klog/resolve/packages.h"

#include <fnmatch.h>
#include <string.h>

static const char *rpm_package(struct arena *arena, const char *release)
{
    /* 5.14.0-362.el9.x86_64+debug belongs to kernel-debug. */
    const char *plus = strchrnul(release, '+');
    const char *flavour = strstr(release, "uek") ? "uek" : plus + (*plus == '+');
    return arena_format(arena, "kernel%s%s-debuginfo-%.*s", *flavour ? "-" : "", flavour,
                        (int)(plus - release), release);
}

/* NULL for a kernel that no distribution seems to have built. */
static const char *package_of(struct arena *arena, const char *release, const char *version)
{
    enum distribution_family { DEBIAN, UBUNTU, RPM, SUSE };
    static const struct {
        const char *release, *version;
        enum distribution_family family;
    } signs[] = {
        {"*", "*Debian*", DEBIAN},
        {"*", "*Ubuntu*", UBUNTU},
        {"*-@(amd64|arm64)?(-16k)", "*", DEBIAN},
        {"*-+([0-9])-@(generic|lowlatency|aws|azure|gcp|gke|oracle|oem|kvm|raspi|nvidia)?(-64k)",
         "*", UBUNTU},
        {"*.@(fc|el|amzn)[0-9]*", "*", RPM},
        {"*-+([0-9.])-@(default|64kb)", "*", SUSE},
    };
    for (size_t i = 0; i < ARRAY_SIZE(signs); i++) {
        if (fnmatch(signs[i].release, release, FNM_EXTMATCH) ||
            fnmatch(signs[i].version, version, 0))
            continue;
        switch (signs[i].family) {
        case DEBIAN:
            return arena_format(arena, "linux-image-%s-dbg", release);
        case UBUNTU:
            return arena_format(arena, "linux-image-%s-dbgsym", release);
        case RPM:
            return rpm_package(arena, release);
        case SUSE:
            return arena_format(arena, "kernel%s-debuginfo of %s", strrchr(release, '-'), release);
        }
    }
    return NULL;
}

const char *debug_data_remedy(struct arena *arena, const char *release, const char *version,
                              const char *module)
{
    enum { MAX_RELEASE_LENGTH = 64 };
    const char *option = module ? "--modules DIR" : "--vmlinux FILE";
    const char *package = release && strlen(release) <= MAX_RELEASE_LENGTH
                              ? package_of(arena, release, version ?: "")
                              : NULL;
    return package ? arena_format(arena, "install %s, or give %s", package, option)
                   : arena_format(arena, "give %s from that build, made with CONFIG_DEBUG_INFO",
                                  option);
}
