"""What `dedup` and `audit` share: keypoints, their join, and the check on pixels."""
