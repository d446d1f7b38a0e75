"""The policies that WFQ is compared with."""
