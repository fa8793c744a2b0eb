# lowpet: from PET listmode data to denoised, quantitative images. config/README.md describes the settings.


include: "workflow/rules/common.smk"
include: "workflow/rules/phantoms.smk"
include: "workflow/rules/scans.smk"
include: "workflow/rules/reconstruct.smk"
include: "workflow/rules/denoise.smk"
include: "workflow/rules/evaluate.smk"
include: "workflow/rules/robustness.smk"
include: "workflow/rules/report.smk"
include: "workflow/rules/bids.smk"


rule all:
    default_target: True
    input:
        final_targets(PLAN, SHOWING),
