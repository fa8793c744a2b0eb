# From counts to images. Nothing here knows whether a scan was simulated or measured, but for frames.
# The config's `reconstructions` are saved where studies can share them, and its `methods` with this study's results.


def reconstruct_settings(keeps):
    """Snakemake watches a parameter only if it is a function of the wildcards alone."""
    return lambda w: settings("reconstruct", **MAKING.method(w.label), keep=PLAN.entries[w.label].keep * keeps)


for suffix, pattern, labels in (
    ("", FILES.shared_image, list(PLAN.reconstructions)),
    ("_method", FILES.own_image, PLAN.labels_of(Reconstruction, PLAN.compared)),
):
    for job, ending in (("reconstruct", ""), ("iterates", ".iterates")):

        rule:
            name:
                job + suffix
            input:
                unpack(lambda w: MAKING.inputs(**w)),
            output:
                **with_sidecar(pattern + ending),
            log:
                LOG + job + IMAGE_LOG,
            wildcard_constraints:
                subject=none_of(IMAGE_ROWS),
                level=none_of([FRAMES, REALIGNED, NOISE_FREE]),
                label=one_of(labels),
            threads: NEEDS.threads("reconstruct")
            resources:
                **NEEDS.of("reconstruct"),
            params:
                settings=reconstruct_settings(keeps=bool(ending)),
            script:
                "../scripts/reconstruct.py"

    rule:
        name:
            "frames" + suffix
        input:
            unpack(lambda w: MAKING.inputs(**w)),
        output:
            **with_sidecar(pattern),
        log:
            LOG + "frames" + IMAGE_LOG,
        wildcard_constraints:
            level=FRAMES,
            label=one_of(labels),
        threads: NEEDS.threads("frames")
        resources:
            **NEEDS.of("frames"),
        params:
            settings=lambda w: settings(
                "frames",
                **MAKING.scan(w.subject),
                **MAKING.method(w.label),
                frames_s=PLAN.scans[w.subject].frames,
                realign_to=PLAN.config.measured.realign_to,
            ),
        script:
            "../scripts/frames.py"

    rule:
        name:
            "sum_frames" + suffix
        input:
            lambda w: FILES.image(w.subject, FRAMES, 1, w.label),
        output:
            **with_sidecar(pattern),
        log:
            LOG + "sum_frames" + IMAGE_LOG,
        wildcard_constraints:
            level=REALIGNED,
            label=one_of(labels),
        resources:
            **NEEDS.of("sum_frames"),
        params:
            settings=settings("sum_frames"),
        script:
            "../scripts/sum_frames.py"
