"""What every suite shares: timing, the check that answers agree, cached builds, the report and the command line."""
