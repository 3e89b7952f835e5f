"""Attribution maps: which parts of an image an answer rests on."""

CAUSAL_METHODS = ("a-ace", "ace")
CAPTUM_METHODS = ("deeplift", "occlusion", "lime")
GRADIENT_FREE = (*CAUSAL_METHODS, "occlusion", "lime")  # Hundreds of passes, which bf16 speeds up.
METHODS = (*CAUSAL_METHODS, "gradcam", "fixations", "integrated-gradients", *CAPTUM_METHODS)
