"""What every suite shares: timing, the check that answers agree, cached builds and the report."""
