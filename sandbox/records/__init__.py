"""Evidence, receipts, the audit log and approvals."""
