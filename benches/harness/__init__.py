"""What every suite shares: timing, the check that answers agree, cached builds, stored results and the report."""
