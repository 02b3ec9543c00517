"""The public API: one module for each verb."""
