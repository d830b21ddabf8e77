"""Deal scores against their baselines, and SAS-BERT's ablation."""
